package servers

import (
	"bytes"
	"os"
	"os/exec"
	"os/user"
	"strconv"
	"syscall"
	"time"
)

// nobody returns the user to run servers as, or nil if the test is not root.
func nobody() (*syscall.Credential, error) {
	if os.Geteuid() != 0 {
		return nil, nil
	}
	u, err := user.Lookup("nobody")
	if err != nil {
		return nil, err
	}
	uid, err := strconv.ParseUint(u.Uid, 10, 32)
	if err != nil {
		return nil, err
	}
	gid, err := strconv.ParseUint(u.Gid, 10, 32)
	return &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}, err
}

// confine makes cmd run without privileges, and end if the test binary dies.
func confine(cmd *exec.Cmd) error {
	cred, err := nobody()
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: cred, Pdeathsig: syscall.SIGKILL}
	return err
}

// giveAway makes the servers' user the owner of path.
func giveAway(path string) error {
	cred, err := nobody()
	if err != nil || cred == nil {
		return err
	}
	return os.Chown(path, int(cred.Uid), int(cred.Gid))
}

// killTree kills root and its descendants. Nomad's tasks outlive its agent by
// design and have sessions of their own, so only their parentage finds them.
// Each process is stopped first, so that none starts or orphans another unseen.
func killTree(root *os.Process) {
	tree := map[int]*os.Process{root.Pid: root}
	_ = root.Signal(syscall.SIGSTOP) // Signals fail only for what has ended.
	for grew := true; grew; {
		grew = false
		for _, pid := range allPIDs() {
			if parent, _ := stat(pid); tree[parent] != nil && tree[pid] == nil {
				tree[pid], _ = os.FindProcess(pid) // Never fails on Unix.
				_ = tree[pid].Signal(syscall.SIGSTOP)
				grew = true
			}
		}
	}
	for _, p := range tree {
		_ = p.Kill()
	}
	deadline := time.Now().Add(30 * time.Second)
	for pid := range tree {
		for alive(pid) && time.Now().Before(deadline) {
			time.Sleep(5 * time.Millisecond)
		}
	}
}

func allPIDs() []int {
	entries, _ := os.ReadDir("/proc") // Without /proc, no descendant is found.
	var pids []int
	for _, e := range entries {
		if pid, err := strconv.Atoi(e.Name()); err == nil {
			pids = append(pids, pid)
		}
	}
	return pids
}

func alive(pid int) bool {
	_, state := stat(pid)
	return state != "" && state != "Z"
}

// stat returns a process's parent and state, or zero values if it is gone.
func stat(pid int) (parent int, state string) {
	// The format is "pid (name) state parent ...", and the name may hold anything.
	line, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/stat")
	fields := bytes.Fields(line[bytes.LastIndexByte(line, ')')+1:])
	if len(fields) < 2 {
		return 0, ""
	}
	parent, _ = strconv.Atoi(string(fields[1]))
	return parent, string(fields[0])
}
