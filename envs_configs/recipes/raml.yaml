description: After pretraining, reward-augmented maximum likelihood.
base: translation-otrl
objectives:
  raml:
