description: After pretraining, likelihood with transport to the reference and to the source.
base: translation-otrl
objectives:
  likelihood:
  seq2seq_ot: {weight: 0.1}
