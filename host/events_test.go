package host

import (
	"errors"
	"fmt"
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	k8stesting "k8s.io/client-go/testing"

	"github.com/podbridge/podbridge/provider"
)

func TestAWarningOutlastsABurstAndAnOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, back := newCluster("v1.34.3"), time.Now().Add(10*time.Minute)
		var written []string
		client.PrependReactor("create", "events", func(action k8stesting.Action) (bool, runtime.Object, error) {
			if time.Now().Before(back) {
				return true, nil, errors.New("no route")
			}
			event := action.(k8stesting.CreateAction).GetObject().(*v1.Event)
			written = append(written, event.Reason)
			return true, event, nil
		})
		w := newEventWriter(client.CoreV1(), "virtual", slog.New(slog.DiscardHandler))
		for i := range maxQueuedEvents + 1 {
			w.add(provider.Event{Pod: testPod(fmt.Sprint("pod-", i)), Type: v1.EventTypeNormal, Reason: "Started"})
		}
		w.warn(testPod("pod-0"), "Unhealthy", "It does not answer.")
		go w.run(t.Context())
		time.Sleep(11 * time.Minute)
		synctest.Wait()
		require.Len(t, written, maxQueuedEvents+1)
		assert.Equal(t, "Unhealthy", written[0])
	})
}

func TestARepeatedEventIsCounted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client := newCluster("v1.34.3")
		w := newEventWriter(client.CoreV1(), "virtual", slog.New(slog.DiscardHandler))
		go w.run(t.Context())
		for range 3 {
			w.warn(testPod("pod"), "Unhealthy", "It does not answer.")
			time.Sleep(time.Second)
		}
		events, err := client.CoreV1().Events("default").List(t.Context(), metav1.ListOptions{})
		require.NoError(t, err)
		require.Len(t, events.Items, 1)
		assert.EqualValues(t, 3, events.Items[0].Count)
	})
}
