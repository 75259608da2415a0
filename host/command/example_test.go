package command_test

import "github.com/podbridge/podbridge/host/command"

// This is the whole of a program that is podbridge-kubelet under another name.
func Example() {
	command.Main("my-kubelet")
}
