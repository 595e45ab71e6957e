struct LogprobShaderArgs {
  Address logits;
  Address chosen;    // [row]: a ChosenToken
  Address logprobs;  // [row][1 + top_count]: a TokenLogprob
  int vocabulary;
  int top_count;
};
