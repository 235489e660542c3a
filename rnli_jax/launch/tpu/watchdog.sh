# Deletes this worker's slice when its job has ended, when no job comes, or at its deadline. It is the slice's startup
# script, so it needs no launcher, ssh or install. Every worker has one, and any of them is enough.
# watchdog.py puts the settings above this text.
set -u
export PATH=$PATH:/snap/bin HOME=${HOME:-/root} # a startup script may have neither
place=(--zone="$zone" --project="$project" --quiet)

install() {
  mkdir -p "$folder"
  [[ -s $folder/booted ]] || date +%s >"$folder/booted" # a reboot does not move the deadline
  cp "$0" "$folder/watchdog.sh"
  chmod a+rx "$folder" "$folder/watchdog.sh"
  systemd-run --unit=rnli-watchdog --property=Restart=always /bin/bash "$folder/watchdog.sh" watch || watch
}

# Sets `job` to worker.sh's folder, and `state` and `stamp` as its status does. OS Login chooses the user's name.
read_state() {
  local each
  job=$folder/none state=idle stamp=-
  for each in "$homes"/*/rnli; do [[ ! -d $each ]] || job=$each; done
  [[ -s $job/stamp ]] || return 0
  stamp=$(<"$job/stamp") state=lost
  if ! flock --shared --nonblock "$job/lock" true; then
    state=running
  elif [[ -s $job/exit ]]; then
    state=$(<"$job/exit")
  fi
}

# put NAME, from standard input
put() { timeout 120 gcloud storage cp - "$logs/$1" --quiet; }

save() {
  read_state
  [[ ! -s $job/log ]] || put "slice-$number-$HOSTNAME.log" <"$job/log"
}

# Fails if this worker may not delete TPUs. Permission is checked before existence, and no TPU has this name.
check() {
  local answer
  if ! command -v gcloud >/dev/null; then
    echo "error: this slice could not delete itself, since its image has no gcloud."
    return 1
  fi
  answer=$(timeout 120 gcloud compute tpus tpu-vm delete "$name-absent" "${place[@]}" 2>&1)
  [[ $answer == *PERMISSION_DENIED* ]] || return 0
  echo "$answer"
  echo "error: this slice could not delete itself. Give its service account roles/tpu.admin, and do not narrow --scopes."
  return 1
}

delete() {
  local words=(compute tpus tpu-vm delete "$name")
  ((!queued)) || words=(compute tpus queued-resources delete "$name" --force)
  words+=(--async "${place[@]}")
  # An older image's gcloud has queued resources only in alpha.
  timeout 300 gcloud "${words[@]}" || timeout 300 gcloud alpha "${words[@]}"
}

shut_down() {
  local record="$serial $state $stamp $slices"
  if [[ $state == running ]]; then
    record="$serial deadline $stamp $slices"
    kill -TERM -- "-$(<"$job/pid")"
    flock --shared --wait 300 "$job/lock" true # it saves a checkpoint
  fi
  # A bucket that stays unreachable must not stop the deletion.
  for _ in 1 2 3 4 5; do
    save && put "slice-$number.ended" <<<"$record" && break
    sleep 30
  done
  while :; do
    delete
    sleep 60
  done
}

watch() {
  local booted now since=0 saved=0 before= limit
  booted=$(<"$folder/booted")
  while :; do
    read_state
    now=$(date +%s)
    [[ $state == "$before" ]] || before=$state since=$now
    [[ $state == idle ]] && limit=$idle_seconds || limit=$ended_seconds
    ((now - booted < max_seconds)) || shut_down
    [[ $state == running || -e $job/keep ]] || ((now - since < limit)) || shut_down
    # Another worker may delete the slice while this one's job hangs.
    if [[ $state == running ]] && ((now - saved >= ended_seconds / 2)); then
      saved=$now
      save
    fi
    sleep 30
  done
}

"${1:-install}"
