description: Train an LSTM on characters; as a policy, it then acts in characters.
text: {data: wikitext2, characters: true, window: 64}
policy: {width: 256, layers: 1, cutoffs: []}
objectives: {likelihood: }
epochs: 1
batch_size: 64
lr: 0.005
lr_schedule: {0: 0.05, 0.03: 1, 0.3: 1, 1: 0}
clip: 0.5
precision: auto
