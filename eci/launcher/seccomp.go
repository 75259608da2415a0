//go:build linux

package main

import (
	"fmt"
	"maps"
	"runtime"
	"slices"
	"unsafe"

	"github.com/elastic/go-seccomp-bpf/arch"
	"github.com/moby/profiles/seccomp"
	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"
	"k8s.io/utils/ptr"

	"github.com/podbridge/podbridge/eci/internal/launch"
)

// Runtimes compile profiles with libseccomp, which takes cgo. The default profile needs only the
// little that is here.

// Offsets in the kernel's struct seccomp_data. An argument has 8 bytes, the low ones first.
const (
	offsetNumber = 0
	offsetArch   = 4
	offsetArgs   = 16
)

// applyDefaultProfile applies Docker's profile, which allows more to a process with more capabilities.
func applyDefaultProfile(capabilities launch.Capabilities) error {
	profile, err := seccomp.GetDefaultProfile(&specs.Spec{Process: &specs.Process{Capabilities: &specs.LinuxCapabilities{Bounding: capabilities.Names()}}})
	if err != nil {
		return err
	}
	filter, err := compile(profile)
	if err != nil {
		return err
	}
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	if _, _, errno := unix.RawSyscall(unix.SYS_PRCTL, unix.PR_SET_SECCOMP, unix.SECCOMP_MODE_FILTER, uintptr(unsafe.Pointer(&program))); errno != 0 {
		return errno
	}
	return nil
}

func load(offset uint32) unix.SockFilter {
	return unix.SockFilter{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: offset}
}

// jump skips so many instructions if the loaded value passes the test, and so many if not.
func jump(test uint16, value uint32, passed, failed int) unix.SockFilter {
	return unix.SockFilter{Code: unix.BPF_JMP | test | unix.BPF_K, K: value, Jt: uint8(passed), Jf: uint8(failed)}
}

func answer(action uint32) unix.SockFilter {
	return unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K, K: action}
}

// compile returns a filter in which the first rule that matches decides. A call of another
// architecture, or one that is newer than all known ones, fails as on a kernel that lacks it.
func compile(profile *specs.LinuxSeccomp) ([]unix.SockFilter, error) {
	if runtime.GOARCH != "amd64" && runtime.GOARCH != "arm64" {
		return nil, fmt.Errorf("the architecture %s is not supported", runtime.GOARCH)
	}
	native, err := arch.GetInfo("")
	if err != nil {
		return nil, err
	}
	newest := slices.Max(slices.Collect(maps.Keys(native.SyscallNumbers)))
	absent := answer(unix.SECCOMP_RET_ERRNO | uint32(unix.ENOSYS))
	filter := []unix.SockFilter{
		load(offsetArch), jump(unix.BPF_JEQ, uint32(native.ID), 1, 0), absent,
		load(offsetNumber), jump(unix.BPF_JGT, uint32(newest), 0, 1), absent,
	}
	for _, rule := range profile.Syscalls {
		body, err := compileRule(rule.Action, rule.ErrnoRet, rule.Args)
		if err != nil {
			return nil, err
		}
		for _, name := range rule.Names {
			if number, exists := native.SyscallNames[name]; exists {
				filter = append(append(filter, jump(unix.BPF_JEQ, uint32(number), 0, len(body))), body...)
			}
		}
	}
	byDefault, err := compileRule(profile.DefaultAction, profile.DefaultErrnoRet, nil)
	return append(filter, byDefault...), err
}

// compileRule returns code that answers if the argument matches. Otherwise it goes on, with the
// call's number loaded.
func compileRule(action specs.LinuxSeccompAction, errno *uint, args []specs.LinuxSeccompArg) ([]unix.SockFilter, error) {
	decision := answer(unix.SECCOMP_RET_ALLOW)
	if action == specs.ActErrno {
		decision = answer(unix.SECCOMP_RET_ERRNO | uint32(ptr.Deref(errno, uint(unix.EPERM))))
	}
	switch {
	case action != specs.ActAllow && action != specs.ActErrno, len(args) > 1:
		return nil, fmt.Errorf("a rule with the action %s and %d conditions is not supported", action, len(args))
	case len(args) == 0:
		return []unix.SockFilter{decision}, nil
	}

	arg := args[0]
	mask, value := ^uint64(0), arg.Value
	var testLow unix.SockFilter
	switch {
	case arg.Op == specs.OpEqualTo:
		testLow = jump(unix.BPF_JEQ, uint32(value), 0, 1)
	case arg.Op == specs.OpMaskedEqual:
		mask, value = arg.Value, arg.ValueTwo
		testLow = jump(unix.BPF_JEQ, uint32(value), 0, 1)
	case arg.Op == specs.OpLessThan && value>>32 == 0:
		testLow = jump(unix.BPF_JGE, uint32(value), 1, 0)
	default:
		return nil, fmt.Errorf("the comparison %s with %d is not supported", arg.Op, value)
	}
	and := func(mask uint32) unix.SockFilter {
		return unix.SockFilter{Code: unix.BPF_ALU | unix.BPF_AND | unix.BPF_K, K: mask}
	}
	offset := offsetArgs + 8*uint32(arg.Index)
	low := []unix.SockFilter{load(offset), and(uint32(mask)), testLow, decision}
	high := []unix.SockFilter{load(offset + 4), and(uint32(mask >> 32)), jump(unix.BPF_JEQ, uint32(value>>32), 0, len(low))}
	return append(slices.Concat(high, low), load(offsetNumber)), nil
}
