struct RouteShaderArgs {
  StepRows rows;
  Address logits;
  Address gains;  // may be null
  Address routes;
  int experts;
  int chosen;
};
