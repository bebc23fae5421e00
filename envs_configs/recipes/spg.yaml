description: After pretraining, the softmax policy gradient.
base: translation-otrl
objectives:
  spg:
