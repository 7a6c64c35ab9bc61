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
  gpu-memory:
    description: The GPU memory that torch may hold in one case, such as 8G.
    default: ""
  known:
    description: The repository's own file of known failures.
    default: ""
  record:
    description: true merges what ran into `known`, and uploads that file with the results.
    default: "false"
  prune:
    description: true removes what was fixed from `known`, and uploads that file with the results.
    default: "false"
  against:
    description: An earlier results.json. A case that trained there must train now.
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
    description: Keep environments in GitHub's cache. A self-hosted runner keeps them on its disk instead.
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
    # setup-python has builds for Ubuntu only, so the runner's own Python comes first.
    - id: own
      name: Look for a Python
      shell: bash
      run: |
        for name in python3 python3.13 python3.12 python3.11; do
          if "$name" -c 'import ensurepip, sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then
            echo "python=$(command -v "$name")" >>"$GITHUB_OUTPUT"
            break
          fi
        done

    - id: python
      if: steps.own.outputs.python == ''
      uses: actions/setup-python@v6
      with:
        python-version: "3.12"
        update-environment: false # the job's later steps keep their Python

    # Inputs arrive as variables, never as script text, so no shell runs what they hold.
    - id: install
      name: Install oddclip
      shell: bash
      env:
        OWN: ${{ steps.own.outputs.python }}
        FETCHED: ${{ steps.python.outputs.python-path }}
        CHOICE: >-
          ${{ inputs.names }} ${{ inputs.with }} ${{ inputs.shard }} ${{ inputs.select }} ${{ inputs.runtime }}
          ${{ inputs.device }} ${{ inputs.python }} ${{ inputs.image }}
      run: |
        source="$GITHUB_ACTION_PATH/../../.." venv="$RUNNER_TEMP/oddclip-venv"
        if [[ -z $OWN ]]; then
          # It finds its libpython only in a hosted runner's folder: https://github.com/actions/setup-python/issues/871
          export LD_LIBRARY_PATH="${FETCHED%/bin/*}/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
          echo "libraries=$LD_LIBRARY_PATH" >>"$GITHUB_OUTPUT"
        fi
        if [[ $(cat "$venv/source" 2>/dev/null) != "$source" ]]; then # a job may use the action twice
          "${OWN:-$FETCHED}" -m venv --clear "$venv"
          "$venv/bin/pip" install --quiet "$source"
          echo "$source" >"$venv/source"
        fi
        key=$({
          echo "$CHOICE ${UV_TORCH_BACKEND:-} ${ODDCLIP_CUDA:-}"
          find "$source/fixtures" . -name '.?*' -prune -o -type f \( -name toolkit.toml -o -path '*/locks/*.toml' \) \
            -exec sha256sum {} + | cut -c1-64 | sort
        } | sha256sum | cut -c1-16)
        echo "key=oddclip-$RUNNER_OS-$RUNNER_ARCH-$key" >>"$GITHUB_OUTPUT"
        echo "cache=${ODDCLIP_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/oddclip}" >>"$GITHUB_OUTPUT"

    - id: restore
      if: inputs.cache == 'true' && runner.environment == 'github-hosted'
      uses: actions/cache/restore@v5
      with:
        path: ${{ steps.install.outputs.cache }}
        key: ${{ steps.install.outputs.key }}

    - id: cases
      name: Run the cases
      shell: bash
      env:
        LIBRARIES: ${{ steps.install.outputs.libraries }}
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
        GPU_MEMORY: ${{ inputs.gpu-memory }}
        KNOWN: ${{ inputs.known }}
        RECORD: ${{ inputs.record }}
        PRUNE: ${{ inputs.prune }}
        AGAINST: ${{ inputs.against }}
        SELECT: ${{ inputs.select }}
        SHARD: ${{ inputs.shard }}
        WORKERS: ${{ inputs.workers }}
      run: |
        out="$RUNNER_TEMP/oddclip-results" status=0 flags=()
        [[ -z $LIBRARIES ]] || export LD_LIBRARY_PATH="$LIBRARIES"
        read -rd '' -a names <<<"$NAMES" || true
        [[ $NAMES == *"{"*"}"* ]] && names=("$NAMES") # a command, which is one name
        [[ -n $COMMAND ]] && names+=("$COMMAND")
        for switch in "record=$RECORD" "prune=$PRUNE"; do
          case ${switch#*=} in
            true) flags+=("--${switch%%=*}") ;;
            false | "") ;;
            *) echo "oddclip: the input ${switch%%=*} is neither true nor false; give one of them" >&2 && exit 2 ;;
          esac
        done
        "$RUNNER_TEMP/oddclip-venv/bin/oddclip" run "${names[@]}" "${flags[@]}" -n "$WORKERS" --github \
          --results "$out/results.json" --html "$out/results.html" --junitxml "$out/junit.xml" \
          ${WITH:+--with "$WITH"} ${PYTHON:+--python "$PYTHON"} ${IMAGE:+--image "$IMAGE"} \
          ${RUNTIME:+--runtime "$RUNTIME"} ${DEVICE:+--device "$DEVICE"} ${KNOWN:+--known "$KNOWN"} \
          ${SELECT:+-k "$SELECT"} ${SHARD:+--shard "$SHARD"} ${ROW:+"--row=$ROW"} ${LOSS:+"--loss=$LOSS"} \
          ${PHASE:+--phase "$PHASE"} ${RANKS:+--ranks "$RANKS"} ${AGAINST:+--against "$AGAINST"} \
          ${GPU_MEMORY:+--gpu-memory "$GPU_MEMORY"} || status=$?
        [[ ${#flags[@]} -gt 0 && -f $KNOWN && -d $out ]] && cp -- "$KNOWN" "$out/known.toml"
        [[ $status -gt 1 ]] || echo "built=true" >>"$GITHUB_OUTPUT"
        exit $status

    # actions/cache itself saves only after a green job, and a red one is the one that gets run again.
    - if: ${{ !cancelled() && steps.cases.outputs.built == 'true' && steps.restore.outcome == 'success' && steps.restore.outputs.cache-hit != 'true' }}
      uses: actions/cache/save@v5
      with:
        path: ${{ steps.install.outputs.cache }}
        key: ${{ steps.install.outputs.key }}

    - if: ${{ !cancelled() }}
      uses: actions/upload-artifact@v6
      with:
        name: ${{ inputs.artifact }}
        path: ${{ runner.temp }}/oddclip-results
