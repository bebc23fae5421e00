description: Does the translation recipe's reward stage beat as many more updates of likelihood?
also: [chrf, length]
settings: {recipe: translation}
methods:
  Likelihood: {objectives: {likelihood: }, word_bias_lr: null}
  Transport and BLEU: {}
