# Timed phases of a script, one after another or side by side. Their times are printed at exit.
phase_folder=$(mktemp -d)
phase_jobs=()
touch "$phase_folder/times"

# phase NAME COMMAND...
phase() {
  local began=$SECONDS
  echo "== $1"
  "${@:2}"
  printf '%5d s  %s\n' $((SECONDS - began)) "$1" | tee -a "$phase_folder/times"
}

# start_phase NAME COMMAND... runs it in the background, and keeps its output for finish_phases.
start_phase() {
  set -m # It gets a process group, so that end_phases can stop all of it.
  phase "$@" </dev/null >"$phase_folder/${#phase_jobs[@]}" 2>&1 &
  set +m
  phase_jobs+=($!)
}

finish_phases() {
  local index status=0
  for index in "${!phase_jobs[@]}"; do
    wait "${phase_jobs[index]}" || status=$?
    cat "$phase_folder/$index"
  done
  phase_jobs=()
  return $status
}

end_phases() {
  local status=$? outcome=passed
  ((status == 0)) || outcome=FAILED
  ((${#phase_jobs[@]} == 0)) || kill -- "${phase_jobs[@]/#/-}" 2>/dev/null || true
  echo "== $outcome"
  cat "$phase_folder/times"
  printf '%5d s  in all\n' $SECONDS
  rm -r "$phase_folder"
}
trap end_phases EXIT
