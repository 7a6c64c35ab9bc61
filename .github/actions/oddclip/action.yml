name: oddclip
description: Run odd audio through real training steps, and fail where a clip crashes one.

inputs:
  names:
    description: Toolkits, steps or named commands, separated by spaces, such as nemo or train.py:step.
    default: ""
  command:
    description: A training command with a placeholder for its data, such as python train.py --train {nemo}.
    default: ""
  row:
    description: The template of a line of the command's {rows}.
    default: ""
  loss:
    description: The pattern that finds the loss in the log of a command without torch.
    default: ""
  phase:
    description: train, valid or all.
    default: ""
  ranks:
    description: The number of copies to start, with torchrun's variables.
    default: ""
  with:
    description: What to test in place of the locked release, such as . for the checkout.
    default: ""
  python:
    description: The Python that the steps run in, in place of a lock.
    default: ""
  image:
    description: The Docker image that the steps run in, in place of a lock.
    default: ""
  runtime:
    description: local or docker.
    default: ""
  device:
    description: cpu or cuda.
    default: ""
  known:
    description: The repository's own file of known failures.
    default: ""
  select:
    description: A pytest -k expression.
    default: ""
  shard:
    description: The part of the cases to run, as I/N.
    default: ""
  workers:
    description: The number of parallel workers.
    default: "2"
  cache:
    description: Keep environments in GitHub's cache. A self-hosted runner keeps them on its disk anyway.
    default: "true"
  artifact:
    description: The name of the uploaded results. Each job of a matrix needs its own.
    default: oddclip-results

outputs:
  folder:
    description: The folder that holds results.json, results.html and junit.xml.
    value: ${{ runner.temp }}/oddclip-results

runs:
  using: composite
  steps:
    - id: python
      uses: actions/setup-python@v6
      with:
        python-version: "3.12"
        update-environment: false

    - id: install
      name: Install oddclip
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
        CHOICE: ${{ inputs.names }} ${{ inputs.with }} ${{ inputs.shard }} ${{ inputs.runtime }}
      run: |
        source="$GITHUB_ACTION_PATH/../../.."
        "$PYTHON" -m venv "$RUNNER_TEMP/oddclip-venv"
        "$RUNNER_TEMP/oddclip-venv/bin/pip" install --quiet "$source"
        locks=$({ echo "$CHOICE"; cat "$source"/fixtures/*/locks/*.toml; } | sha256sum | cut -c1-16)
        echo "locks=$locks" >>"$GITHUB_OUTPUT"

    - if: inputs.cache == 'true'
      uses: actions/cache@v5
      with:
        path: ~/.cache/oddclip
        key: oddclip-${{ runner.os }}-${{ runner.arch }}-${{ steps.install.outputs.locks }}

    # Inputs arrive as variables, never as script text, so no shell runs what they hold.
    - name: Run the cases
      shell: bash
      env:
        NAMES: ${{ inputs.names }}
        COMMAND: ${{ inputs.command }}
        ROW: ${{ inputs.row }}
        LOSS: ${{ inputs.loss }}
        PHASE: ${{ inputs.phase }}
        RANKS: ${{ inputs.ranks }}
        WITH: ${{ inputs.with }}
        PYTHON: ${{ inputs.python }}
        IMAGE: ${{ inputs.image }}
        RUNTIME: ${{ inputs.runtime }}
        DEVICE: ${{ inputs.device }}
        KNOWN: ${{ inputs.known }}
        SELECT: ${{ inputs.select }}
        SHARD: ${{ inputs.shard }}
        WORKERS: ${{ inputs.workers }}
      run: |
        out="$RUNNER_TEMP/oddclip-results"
        read -rd '' -a names <<<"$NAMES" || true
        [[ $NAMES == *"{"*"}"* ]] && names=("$NAMES") # a command, which is one name
        [[ -n $COMMAND ]] && names+=("$COMMAND")
        exec "$RUNNER_TEMP/oddclip-venv/bin/oddclip" run "${names[@]}" -n "$WORKERS" --github \
          --results "$out/results.json" --html "$out/results.html" --junitxml "$out/junit.xml" \
          ${WITH:+--with "$WITH"} ${PYTHON:+--python "$PYTHON"} ${IMAGE:+--image "$IMAGE"} \
          ${RUNTIME:+--runtime "$RUNTIME"} ${DEVICE:+--device "$DEVICE"} ${KNOWN:+--known "$KNOWN"} \
          ${SELECT:+-k "$SELECT"} ${SHARD:+--shard "$SHARD"} ${ROW:+"--row=$ROW"} ${LOSS:+"--loss=$LOSS"} \
          ${PHASE:+--phase "$PHASE"} ${RANKS:+--ranks "$RANKS"}

    - if: ${{ !cancelled() }}
      uses: actions/upload-artifact@v6
      with:
        name: ${{ inputs.artifact }}
        path: ${{ runner.temp }}/oddclip-results
