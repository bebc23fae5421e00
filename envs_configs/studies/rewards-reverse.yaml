description: Does every reward teach? A new model learns to reverse words from each alone.
score: bleu
also: [chrf, length]
curves: [valid/bleu]
target: 50
settings:
  env: textgym/Reverse-v0
  policy: {name: seq2seq, width: 64, dropout: 0}
  objectives: {reinforce: {baseline: leave_one_out}}
  updates: 300
  lr: 0.007
  lr_schedule: {0.5: 1, 1: 0}
  word_bias_lr: null
  kl: 0
  entropy: 0.01
  decoding: {temperature: 0}
  select_by: bleu
  validate_every: 20
methods:
  BLEU, final: {reward: {name: bleu, pay: final}}
  BLEU, dense: {reward: {name: bleu, pay: dense}}
  chrF, final: {reward: {name: chrf, pay: final}}
  chrF, dense: {reward: {name: chrf, pay: dense}}
  ROUGE-1, final: {reward: {name: rouge1, pay: final}}
  ROUGE-1, dense: {reward: {name: rouge1, pay: dense}}
  ROUGE-2, final: {reward: {name: rouge2, pay: final}}
  ROUGE-2, dense: {reward: {name: rouge2, pay: dense}}
  ROUGE-L, final: {reward: {name: rougeL, pay: final}}
  ROUGE-L, dense: {reward: {name: rougeL, pay: dense}}
  CIDEr-D, final: {reward: {name: cider, pay: final}}
  CIDEr-D, dense: {reward: {name: cider, pay: dense}}
  METEOR, final: {reward: {name: meteor, synonyms: false, pay: final}}
  METEOR, dense: {reward: {name: meteor, synonyms: false, pay: dense}}
  Next word, final: {reward: {name: next_word, pay: final}}
  Next word, dense: {reward: {name: next_word, pay: dense}}
  Transport, final: {reward: {name: transport, pay: final}}
  Transport, dense: {reward: {name: transport, pay: dense}}
  The paper's transport, final: {reward: {name: transport, form: paper, pay: final}}
  The paper's transport, dense: {reward: {name: transport, form: paper, pay: dense}}
