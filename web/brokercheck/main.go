// Brokercheck tests a web broker, in whatever language it is written. Given the broker's URL, it
// checks the protocol, and runs a few busybox pods from their creation to their deletion.
//
//	go run github.com/podbridge/podbridge/web/brokercheck [flags] URL
//
// The bearer token comes from WEB_ENDPOINT_TOKEN. The exit code is 1 if a check fails, and 2 if
// the command line is wrong.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/web"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// After the first signal the pods are deleted. A second one ends the program at once.
	context.AfterFunc(ctx, stop)
	os.Exit(run(ctx, os.Args[1:], os.Getenv, os.Stdout, os.Stderr))
}

type options struct {
	web.Config
	node, namespace, image string
	timeout                time.Duration
}

func run(ctx context.Context, args []string, getenv func(string) string, stdout, stderr io.Writer) int {
	opts, chosen, err := parse(args, getenv, stderr)
	if errors.Is(err, flag.ErrHelp) {
		return 0
	}
	if err != nil {
		fmt.Fprintln(stderr, "brokercheck:", err)
		return 2
	}
	failed := 0
	for _, c := range chosen {
		var reason skip
		switch err := c.run(ctx, opts); {
		case err == nil:
			fmt.Fprintf(stdout, "ok    %s\n", c.name)
		case errors.As(err, &reason):
			fmt.Fprintf(stdout, "skip  %s: %s\n", c.name, reason)
		default:
			fmt.Fprintf(stdout, "FAIL  %s: %v\n", c.name, err)
			failed++
			// Without a list of pods nothing else can be judged, and each check would wait in vain.
			if ctx.Err() != nil || c.name == checks[0].name {
				return 1
			}
		}
	}
	if failed > 0 {
		fmt.Fprintf(stdout, "%d of %d checks failed\n", failed, len(chosen))
		return 1
	}
	return 0
}

func parse(args []string, getenv func(string) string, stderr io.Writer) (opts options, chosen []check, err error) {
	flags := flag.NewFlagSet("brokercheck", flag.ContinueOnError)
	flags.SetOutput(stderr)
	flags.Usage = func() {
		fmt.Fprintln(stderr, "Usage: brokercheck [flags] URL\nThe broker's token is read from WEB_ENDPOINT_TOKEN.")
		flags.PrintDefaults()
	}
	flags.StringVar(&opts.node, "node", "", "the pods' spec.nodeName")
	flags.StringVar(&opts.namespace, "namespace", "default", "the pods' namespace")
	flags.StringVar(&opts.image, "image", "busybox", "an image that has sh and sleep")
	flags.DurationVar(&opts.timeout, "timeout", 2*time.Minute, "how long to wait for each thing that a pod should do")
	pattern := flags.String("run", "", "a regular expression for the names of the checks to run")
	if err := flags.Parse(args); err != nil {
		return opts, nil, err
	}
	if flags.NArg() != 1 {
		return opts, nil, errors.New("give the broker's URL, and nothing after it; -h lists the flags")
	}
	if opts.timeout <= 0 {
		return opts, nil, errors.New("-timeout must be positive")
	}
	names, err := regexp.Compile(*pattern)
	if err != nil {
		return opts, nil, fmt.Errorf("-run: %w", err)
	}
	chosen = slices.DeleteFunc(slices.Clone(checks), func(c check) bool { return !names.MatchString(c.name) })
	if len(chosen) == 0 {
		return opts, nil, errors.New("-run matches no check")
	}
	opts.Config = web.Config{URL: flags.Arg(0), Token: strings.TrimSpace(getenv("WEB_ENDPOINT_TOKEN")), Retry: backend.RetryPolicy{Attempts: 3}}
	_, err = web.New(opts.Config)
	return opts, chosen, err
}
