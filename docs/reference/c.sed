# The C headers have plain comments. Doxygen is told that each describes the file, the member before it, or the next.
/NOLINT/d
1s|^/\*|/** @file\n|
s|^( *)/\* |\1/** |
s|; +/\* |; /**< |
