// Device code cannot use it, but its files often include it.
#pragma once

#ifdef HONE_WITH_HOST_CODE
#include_next <cublas_v2.h>
#endif
