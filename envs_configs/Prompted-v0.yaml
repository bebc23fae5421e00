description: Answer a prompt, given as text or as messages, in a pretrained model's tokens. Needs the hf extra.
data: arithmetic
optional_references: true
vocabulary: hf:HuggingFaceTB/SmolLM2-135M-Instruct
max_prompt_length: 1024
max_length: 256
reward: number
