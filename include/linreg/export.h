#pragma once

#define LINREG_API __attribute__((visibility("default")))
