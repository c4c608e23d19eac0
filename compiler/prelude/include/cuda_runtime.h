// The prelude has already defined all of this header that a kernel can use.
#pragma once
