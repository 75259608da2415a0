package eciclient

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"maps"
	"slices"
	"strconv"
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

// A look is what one call of Changes saw. The next one sees most of it again.
type look struct {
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

	var before map[fingerprint]bool
	if previous := c.lastLook.Load(); previous != nil && previous.mark == mark {
		before = previous.seen
	}
	seen, changed, statuses := map[fingerprint]bool{}, map[string]bool{}, map[string]string{}
	for _, r := range reports {
		statuses[r.GroupID] = cmp.Or(r.Status, statuses[r.GroupID])
		for _, s := range r.fingerprints() {
			seen[s] = true
			if !before[s] {
				changed[r.GroupID] = true
			}
		}
	}
	var pods []podbridge.Identity
	for _, known := range c.index.all() {
		// DescribeContainerGroups may lag behind. Then the pod is named until that has caught up.
		if changed[known.id] || cmp.Or(statuses[known.id], known.status) != known.status {
			pods = append(pods, known.pod)
			delete(changed, known.id)
		}
	}
	for unknown := range slices.Chunk(slices.Sorted(maps.Keys(changed)), pageSize) {
		if err := c.describe(ctx, byIDs(unknown...), func(g *group) { pods = append(pods, g.identity) }); err != nil {
			return backend.Changes{}, err
		}
	}
	c.lastLook.Store(&look{next, seen})
	return backend.Changes{Mark: next, Pods: slices.DeleteFunc(pods, func(id podbridge.Identity) bool { return !c.owns(id) })}, nil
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
			err := eachPage(ctx, c, call{action: action, params: params}, func(page struct{ Data []report }) { all = append(all, page.Data...) })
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
