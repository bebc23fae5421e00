description: Train an extractor by likelihood and then actor-critic; abstractor=RUN rewrites its picks.
env: {id: textgym/SentenceExtraction-v0, held_out: 0.03}
policy: {name: extractor}
pretrain:
  objectives: {likelihood: }
  epochs: 5
  lr: 0.001
objectives:
  reinforce: {baseline: value, discount: 0.95}
epochs: 4
batch_size: 32
lr: 0.0003
clip: 2
kl: 0
decoding: {temperature: 0}
select_by: rougeL
report: true
