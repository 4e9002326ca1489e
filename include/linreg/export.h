#ifndef LINREG_API
#define LINREG_API __attribute__((visibility("default")))
#endif
