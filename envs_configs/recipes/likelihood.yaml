description: After pretraining, more likelihood training, as a baseline for other methods.
base: translation-otrl
objectives:
  likelihood:
