repo:
  namespace: linreg
  api: v2.0
