# Only the header: core/hash.cpp inlines all of it.
hone_find_plain_library(HEADER xxhash.h
  VERSION_HEADER xxhash.h VERSION_MACROS "XXH_VERSION_(MAJOR|MINOR|RELEASE)")
