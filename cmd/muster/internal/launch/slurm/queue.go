package slurm

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/muster/muster/cmd/muster/internal/launch/sizing"
)

const (
	commandTimeout = time.Minute
	// lockPatience lets an sbatch finish that the last launcher left behind.
	lockPatience = 3 * time.Second
	lockPoll     = 50 * time.Millisecond
)

// The job states of squeue(1). In any other, such as RESIZING, an allocation counts as running.
var (
	queuedStates = []string{"PENDING", "REQUEUED", "REQUEUE_FED", "REQUEUE_HOLD", "RESV_DEL_HOLD", "SPECIAL_EXIT"}
	// CONFIGURING is shown while nodes boot. The job has them already, so `scancel --state PENDING` passes it over.
	heldStates   = []string{"CONFIGURING", "SUSPENDED", "STOPPED"}
	endingStates = []string{"COMPLETING", "STAGE_OUT"}
)

// queue is a launcher's allocations. Slurm is the only record of them: they all have one name.
type queue struct {
	name, logDir string
	// submission and script are the arguments and the input of sbatch. The script names the drivers that are known when it is made.
	submission []string
	script     func() (string, error)
	lock       *os.File
}

// entry is an allocation with what Slurm says holds it back.
type entry struct {
	sizing.Allocation
	reason string
}

// claim keeps a second launcher on this host from counting the same allocations as its own.
func (q *queue) claim() (err error) {
	if err = os.MkdirAll(q.logDir, 0o700); err == nil {
		q.lock, err = os.OpenFile(filepath.Join(q.logDir, q.name+".lock"), os.O_RDWR|os.O_CREATE, 0o600)
	}
	if err != nil {
		return fmt.Errorf("%w; give --log-dir a folder that you and the nodes can write to", err)
	}
	_, err = backoff.Retry(context.Background(), func() (struct{}, error) {
		if err := syscall.Flock(int(q.lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); errors.Is(err, syscall.EWOULDBLOCK) {
			return struct{}{}, err
		}
		return struct{}{}, nil // any other error is from a file system without locks, which many clusters have
	}, backoff.WithBackOff(backoff.NewConstantBackOff(lockPoll)), backoff.WithMaxElapsedTime(lockPatience))
	if err != nil {
		_ = q.lock.Close()
		return errors.New("another launcher is running for this driver; to run both, give each a --name")
	}
	return nil
}

// run is not cut short by the end of ctx, since an sbatch that is killed may still have submitted.
func (q *queue) run(ctx context.Context, input, program string, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), commandTimeout)
	defer cancel()
	cmd := exec.CommandContext(ctx, program, args...)
	var complaint bytes.Buffer
	cmd.Stdin, cmd.Stderr, cmd.WaitDelay = strings.NewReader(input), &complaint, time.Second
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.ExtraFiles = []*os.File{q.lock} // it holds the lock even if the launcher is killed
	// These variables filter what is listed or cancelled, or describe an allocation around the launcher.
	cmd.Env = slices.DeleteFunc(os.Environ(), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return strings.HasPrefix(name, "SQUEUE_") || strings.HasPrefix(name, "SCANCEL_") || name == "SBATCH_WAIT" || name == "SBATCH_ARRAY_INX" ||
			os.Getenv("SLURM_JOB_ID") != "" && strings.HasPrefix(name, "SLURM_") && !slices.Contains([]string{"SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_CLUSTERS", "SLURM_JWT"}, name)
	})
	printed, err := cmd.Output()
	if said := strings.TrimSpace(complaint.String()); err != nil && said != "" {
		return "", errors.New(strings.ReplaceAll(said, "\n", "; "))
	} else if err != nil {
		return "", fmt.Errorf("%s: %w", program, err)
	}
	return string(printed), nil
}

// list returns the allocations that are queued or running, the oldest first.
func (q *queue) list(ctx context.Context) (entries []entry, err error) {
	printed, err := q.run(ctx, "", "squeue", "--noheader", "--all", "--user", strconv.Itoa(os.Getuid()), "--name", q.name, "--format", "%i|%T|%l|%L|%r")
	for line := range strings.Lines(printed) {
		fields := strings.SplitN(strings.TrimSpace(line), "|", 5)
		if len(fields) < 5 || slices.Contains(endingStates, fields[1]) {
			continue
		}
		e := entry{sizing.Allocation{ID: fields[0], Limit: parseTime(fields[2]), Left: parseTime(fields[3])}, fields[4]}
		e.Queued, e.Held = slices.Contains(queuedStates, fields[1]), slices.Contains(heldStates, fields[1])
		entries = append(entries, e)
	}
	slices.SortFunc(entries, func(a, b entry) int { return cmp.Or(len(a.ID)-len(b.ID), cmp.Compare(a.ID, b.ID)) })
	return entries, err
}

func (q *queue) submit(ctx context.Context) (id string, err error) {
	script, err := q.script()
	if err != nil {
		return "", err
	}
	printed, err := q.run(ctx, script, "sbatch", q.submission...)
	if err != nil {
		return "", err
	}
	printed = strings.TrimSpace(printed) // a site's wrapper may print more, before the id
	id, _, _ = strings.Cut(printed[strings.LastIndexAny(printed, " \n")+1:], ";")
	if _, err := strconv.ParseUint(id, 10, 64); err != nil {
		return "", fmt.Errorf("sbatch printed %.200q and no job id", printed)
	}
	return id, nil
}

func (q *queue) cancel(ctx context.Context, args ...string) error {
	_, err := q.run(ctx, "", "scancel", args...)
	return err
}

// cancelQueued spares an allocation that has started since it was listed.
func (q *queue) cancelQueued(ctx context.Context, ids ...string) error {
	return q.cancel(ctx, append([]string{"--state", "PENDING"}, ids...)...)
}

func (q *queue) logPath(id string) string { return filepath.Join(q.logDir, q.name+"-"+id+".log") }

// lastWords is the end of an allocation's log, for a message.
func (q *queue) lastWords(id string) string {
	log, err := os.Open(q.logPath(id))
	if err != nil {
		return "it left no log in " + q.logDir + ", so it was cancelled in the queue or its node cannot write there (see --log-dir)"
	}
	defer log.Close()
	tail := make([]byte, 4096)
	size, _ := log.Seek(0, io.SeekEnd)
	n, _ := log.ReadAt(tail, max(0, size-int64(len(tail)))) // what could be read will do
	lines := strings.Split(strings.TrimSpace(string(tail[:n])), "\n")
	return fmt.Sprintf("%s ends: %s", q.logPath(id), cmp.Or(lines[len(lines)-1], "(it is empty)"))
}

// dropEmptyLog keeps the folder from filling with the logs of allocations that had nothing to say.
func (q *queue) dropEmptyLog(id string) {
	if info, err := os.Stat(q.logPath(id)); err == nil && info.Size() == 0 {
		_ = os.Remove(q.logPath(id)) // it is only tidiness
	}
}
