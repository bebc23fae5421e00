description: Teach the built-in prior to continue WikiText-2's sentences, with BLEU and dense transport.
env: textgym/Continuation-v0
policy: wikitext2
objectives:
  reinforce: {baseline: value}
updates: 500
kl: 0.005
