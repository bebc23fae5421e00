description: After pretraining, ERPO's interpolation.
base: translation
objectives:
  erpo:
