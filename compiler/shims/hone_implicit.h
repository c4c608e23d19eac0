// What nvcc gives a source that has included nothing.
#pragma once

using uint = unsigned;
using ushort = unsigned short;
