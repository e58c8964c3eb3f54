# Plimsoll beside pi and Codex: the same model, 62 tasks and four tries. docs/harbor.md has the command.
n_attempts: 4
datasets:
  - name: frontier-harness-eval/frontier-harness-eval
    ref: v1.1.0
agents:
  - import_path: bench.harbor.adapter:Plimsoll
    model_name: &model openai/gpt-6.2-sol
  - name: pi
    model_name: *model
  - name: codex
    model_name: *model
