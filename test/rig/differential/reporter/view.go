//go:build linux

package main

import (
	"fmt"
	"os"
	"path"
	"slices"
	"strings"
	"syscall"
	"unicode/utf8"
)

type object = map[string]any

func view() object {
	dir, err := os.Getwd()
	check(err)
	hostname, err := os.Hostname()
	check(err)
	groups, err := os.Getgroups()
	check(err)
	slices.Sort(groups)
	env := map[string]string{}
	for _, entry := range os.Environ() {
		name, value, _ := strings.Cut(entry, "=")
		env[name] = value
	}
	files := map[string]object{}
	for _, root := range []string{"/", "/dev/shm", "/dev/termination-log"} {
		walk(root, files)
	}
	return object{
		"argv": os.Args, "env": env, "dir": dir, "uid": os.Geteuid(), "gid": os.Getegid(), "groups": slices.Compact(groups),
		"confinement": confinement(), "firstProcess": os.Getpid() == 1, "hostname": hostname, "hosts": read("/etc/hosts"),
		"resolver": resolver(), "sysctls": sysctls(), "limits": limits(), "files": files, "otherMounts": mountPoints(),
	}
}

// read returns nothing for a file that is absent or closed to this process.
func read(name string) string {
	data, _ := os.ReadFile(name)
	return string(data)
}

// lines returns the words of each line of a file that is neither empty nor a comment.
func lines(name string) (all [][]string) {
	for line := range strings.Lines(read(name)) {
		if words := strings.Fields(line); len(words) > 0 && words[0][0] != '#' {
			all = append(all, words)
		}
	}
	return all
}

func confinement() map[string]string {
	all := map[string]string{}
	for _, words := range lines("/proc/self/status") {
		if name := strings.TrimSuffix(words[0], ":"); strings.HasPrefix(name, "Cap") || name == "NoNewPrivs" || name == "Seccomp" {
			all[name] = words[1]
		}
	}
	return all
}

func resolver() map[string]string {
	all := map[string]string{}
	for _, words := range lines("/etc/resolv.conf") {
		all[words[0]] = strings.TrimSpace(all[words[0]] + " " + strings.Join(words[1:], " "))
	}
	return all
}

func sysctls() map[string]string {
	all := map[string]string{}
	for _, name := range []string{
		"kernel.shm_rmid_forced", "net.ipv4.ip_local_port_range", "net.ipv4.ip_unprivileged_port_start",
		"net.ipv4.ping_group_range", "net.ipv4.tcp_keepalive_time",
	} {
		all[name] = strings.Join(strings.Fields(read("/proc/sys/"+strings.ReplaceAll(name, ".", "/"))), " ")
	}
	return all
}

func limits() map[string]string {
	// The path is / unless the container is in the machine's cgroup namespace.
	cgroup := "/sys/fs/cgroup" + strings.TrimSpace(strings.TrimPrefix(read("/proc/self/cgroup"), "0::"))
	all := map[string]string{}
	for _, name := range []string{"cpu.max", "memory.max"} {
		all[name] = strings.TrimSpace(read(path.Join(cgroup, name)))
	}
	return all
}

func mountPoints() (all []string) {
	for _, words := range lines("/proc/self/mounts") {
		all = append(all, words[1])
	}
	return all
}

func walk(name string, files map[string]object) {
	const writeOK, noExecFlag, tmpfsMagic, longestFile = 2, 8, 0x01021994, 8192
	info, err := os.Stat(name)
	if err != nil || slices.Contains([]string{"/proc", "/sys", "/dev"}, name) {
		return
	}
	var mount syscall.Statfs_t
	check(syscall.Statfs(name, &mount))
	stat := info.Sys().(*syscall.Stat_t)
	file := object{
		"mode": info.Mode().String(), "owner": fmt.Sprintf("%d:%d", stat.Uid, stat.Gid), "writable": syscall.Access(name, writeOK) == nil,
		"noExec": mount.Flags&noExecFlag != 0, "inMemory": mount.Type == tmpfsMagic,
	}
	files[name] = file
	if info.Mode().IsRegular() && info.Size() <= longestFile {
		if text := read(name); utf8.ValidString(text) {
			file["text"] = text
		} else {
			file["binary"] = []byte(text)
		}
	}
	if !info.IsDir() {
		return
	}
	entries, _ := os.ReadDir(name) // A directory may be closed to this process.
	for _, entry := range entries {
		if !strings.HasPrefix(entry.Name(), "..") {
			walk(path.Join(name, entry.Name()), files)
		}
	}
}
