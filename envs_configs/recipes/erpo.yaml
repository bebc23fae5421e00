description: After pretraining, ERPO's interpolation.
base: translation-otrl
objectives:
  erpo:
