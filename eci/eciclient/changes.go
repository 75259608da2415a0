package eciclient

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/internal/httpx"
	"github.com/podbridge/podbridge/internal/retry"
)

// ECI tells what has changed in the last minute at least, and in the last hour at most. A
// look reaches back further than the one before by overlap, for changes that show late.
const (
	shortestWindow = time.Minute
	longestWindow  = time.Hour
	overlap        = 30 * time.Second
)

// A feed remembers what the last look for changes saw, since the next one sees most of it again.
type feed struct {
	mu   sync.Mutex
	mark string
	seen map[fingerprint]bool
}

// A fingerprint stands for one status or event of a group.
type fingerprint struct {
	groupID string
	digest  [sha256.Size]byte
}

// A report is an item of an answer about statuses or about events.
type report struct {
	GroupID   string `json:"ContainerGroupId"`
	Status    string
	PodStatus json.RawMessage
	Events    []json.RawMessage
}

type reportsPage struct {
	envelope
	Data []report
}

// Changes waits for [Config.PollInterval], and then asks ECI which groups have a new status
// or event. It does not learn of a group that someone else has deleted. If the key may not
// ask, the error is podbridge.ErrUnsupported.
func (c *Client) Changes(ctx context.Context, mark string) (backend.Changes, error) {
	// A mark is the time at which a look began. Any other text gives the zero time.
	last, _ := time.Parse(time.RFC3339Nano, mark)
	if last.IsZero() || time.Since(last)+c.cfg.PollInterval+overlap > longestWindow {
		return backend.Changes{Mark: markOf(time.Now()), Missed: mark != ""}, nil
	}
	if !retry.Sleep(ctx, c.cfg.PollInterval) {
		return backend.Changes{}, httpx.TransportError("eci: waiting for changes", ctx.Err())
	}
	next := markOf(time.Now())
	reports, err := c.reports(ctx, min(max(time.Since(last)+overlap, shortestWindow), longestWindow))
	if lacksPermission(err) {
		return backend.Changes{}, podbridge.Errorf(podbridge.ErrUnsupported, "%w", err)
	}
	if err != nil {
		return backend.Changes{}, err
	}

	before, seen, changed := c.feed.seenAt(mark), map[fingerprint]bool{}, map[string]bool{}
	for _, r := range reports {
		for _, s := range r.fingerprints() {
			seen[s] = true
			if !before[s] {
				changed[r.GroupID] = true
			}
		}
		// DescribeContainerGroups may lag behind. Then the pod is named until that has caught up.
		if known, ok := c.index.ofID(r.GroupID); ok && r.Status != "" && r.Status != known.status {
			changed[r.GroupID] = true
		}
	}
	pods, err := c.podsOf(ctx, slices.Sorted(maps.Keys(changed)))
	if err != nil {
		return backend.Changes{}, err
	}
	c.feed.remember(next, seen)
	return backend.Changes{Mark: next, Pods: pods}, nil
}

func markOf(t time.Time) string { return t.UTC().Format(time.RFC3339Nano) }

// reports reads the statuses and the events of a window of time. Only events tell of init
// containers, of a lack of stock and of a spot instance's notice.
func (c *Client) reports(ctx context.Context, window time.Duration) (all []report, _ error) {
	for _, action := range []string{actionStatus, actionEvents} {
		filters := []map[string]string{c.byOwner()}
		if legacy := c.legacy.Load(); legacy != nil && len(*legacy) > 0 {
			filters = append(filters, byTag(legacyNode, c.cfg.Node))
		}
		for _, params := range filters {
			params["SinceSecond"] = strconv.Itoa(int(window / time.Second))
			err := eachPage(ctx, c, call{action: action, params: params}, func(page reportsPage) { all = append(all, page.Data...) })
			if err != nil {
				return nil, err
			}
		}
	}
	return all, nil
}

func (r *report) fingerprints() []fingerprint {
	var all []fingerprint
	if r.Status != "" || r.PodStatus != nil {
		all = append(all, fingerprint{r.GroupID, sha256.Sum256(append([]byte(r.Status), r.PodStatus...))})
	}
	for _, event := range r.Events {
		all = append(all, fingerprint{r.GroupID, sha256.Sum256(event)})
	}
	return all
}

// podsOf returns the pods of those groups that are the client's own.
func (c *Client) podsOf(ctx context.Context, groupIDs []string) (pods []podbridge.Identity, _ error) {
	var unknown []string
	for _, groupID := range groupIDs {
		if known, ok := c.index.ofID(groupID); ok {
			pods = append(pods, known.pod)
		} else {
			unknown = append(unknown, groupID)
		}
	}
	for ids := range slices.Chunk(unknown, pageSize) {
		if err := c.describe(ctx, byIDs(ids...), func(g *group) { pods = append(pods, g.identity) }); err != nil {
			return nil, err
		}
	}
	return slices.DeleteFunc(pods, func(id podbridge.Identity) bool { return !c.owns(id) }), nil
}

// seenAt returns what the look with that mark saw, if it was the last one.
func (f *feed) seenAt(mark string) map[fingerprint]bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	if mark != f.mark {
		return nil
	}
	return f.seen
}

func (f *feed) remember(mark string, seen map[fingerprint]bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.mark, f.seen = mark, seen
}
