// Command kubelet is podbridge-kubelet under its earlier name, with the same flags.
//
//	go run . --backend nomad --node NAME [--nomad-driver raw_exec]
//
// For a kubelet of your own, start from host/examples.
package main

import "github.com/podbridge/podbridge/host/command"

func main() { command.Main("kubelet") }
