description: Train an LSTM language model on WikiText-2, as the built-in prior was, or on data=FILE.
text: {data: wikitext2, window: 32}
policy: {width: 200, layers: 2, cutoffs: [2000, 10000], dropout: 0.2}
objectives: {likelihood: }
epochs: 32
batch_size: 96
lr: 0.008
lr_schedule: {0: 0.01, 0.01: 1, 0.3: 1, 1: 0}
weight_decay: 0.08
clip: 0.5
precision: auto
save_every: 60
