# Boost's own package resolves symbolic links, which would keep the wheel's build from sharing
# objects with build/. It would also settle static or shared for a project that contains hone.
hone_find_plain_library(HEADER boost/context/fiber.hpp LIBRARY libboost_context.a boost_context
  VERSION_HEADER boost/version.hpp VERSION_MACROS BOOST_LIB_VERSION)
