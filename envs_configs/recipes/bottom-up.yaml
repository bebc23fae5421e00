description: Train a pointer-generator that copies only the words which a content selector picks.
base: summarization
policy.selector: true
pretrain.objectives: {likelihood: , selection: }
objectives: {likelihood: }
decoding.select: 0.15
