description: Write one sentence that uses three given words. Needs the hf extra.
data: keywords
vocabulary: hf:HuggingFaceTB/SmolLM2-135M-Instruct
chat: auto
max_prompt_length: 128
max_length: 32
reward:
  - {name: keywords, pay: dense}
  - {name: keywords, every: true, label: success}
  - name: regex  # seven words or more, with no comma and no "and", or a list of the three would pass
    label: sentence
    pattern: "[A-Z][a-z]*( (?!and )[A-Za-z][a-z'-]*){6,}[.!?]"
    whole: true
