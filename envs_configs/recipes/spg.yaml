description: After pretraining, the softmax policy gradient.
base: translation
objectives:
  spg:
