# cmake -DSOURCE=FOLDER -DOUT=FILE -P revision.cmake defines gate::revision() in FILE.
cmake_minimum_required(VERSION 3.22)
if(EXISTS ${SOURCE}/.git)
  execute_process(COMMAND git describe --always --dirty --abbrev=12 --exclude=*
                  WORKING_DIRECTORY ${SOURCE} OUTPUT_VARIABLE revision
                  OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
endif()
if(NOT revision)
  set(revision unknown)
endif()
file(CONFIGURE OUTPUT ${OUT} @ONLY
     CONTENT "namespace isobit::gate { const char* revision() { return \"@revision@\"; } }\n")
