hone_find_plain_library(HEADER csv.h LIBRARY libcsv.a csv
  VERSION_HEADER csv.h VERSION_MACROS "CSV_(MAJOR|MINOR|RELEASE)")
