description: Teach the built-in prior to write real words, by REINFORCE.
env: textgym/SentenceCompletion-v0
policy: wikitext2
objectives:
  reinforce: {baseline: value}
updates: 500
