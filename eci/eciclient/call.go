package eciclient

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/aliyun/alibaba-cloud-sdk-go/sdk/auth"
	"github.com/aliyun/alibaba-cloud-sdk-go/sdk/auth/credentials"
	"github.com/aliyun/alibaba-cloud-sdk-go/sdk/requests"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/internal/httpx"
	"github.com/podbridge/podbridge/internal/retry"
	"github.com/podbridge/podbridge/internal/scrub"
)

const apiVersion = "2018-08-08"

// The actions that the client calls.
const (
	actionCreate   = "CreateContainerGroup"
	actionUpdate   = "UpdateContainerGroup"
	actionDelete   = "DeleteContainerGroup"
	actionDescribe = "DescribeContainerGroups"
	actionStatus   = "DescribeContainerGroupStatus"
	actionEvents   = "DescribeContainerGroupEvents"
	actionLog      = "DescribeContainerLog"
	actionMetrics  = "DescribeMultiContainerGroupMetric"
	actionExec     = "ExecContainerCommand"
	actionUsage    = "ListUsage"
)

// maxPages ends a list that would not. It allows for a million groups.
const maxPages = 50_000

// A call is one action of the API with its parameters.
type call struct {
	action string
	params map[string]string
	// clean, if set, takes the secrets among params out of ECI's messages.
	clean func(string) string
}

// namesGroup reports whether the call is about groups that should exist. For another,
// "not found" is about something else, such as a vSwitch.
func (c call) namesGroup() bool {
	named := c.params["ContainerGroupId"] != "" || c.params["ContainerGroupIds"] != "" ||
		c.action == actionDescribe && c.params["ContainerGroupName"] != ""
	return named && c.params["NextToken"] == ""
}

// changes reports whether the call may change anything.
func (c call) changes() bool {
	return !strings.HasPrefix(c.action, "Describe") && c.action != actionUsage
}

// An envelope has the fields that any answer may have.
type envelope struct {
	RequestID     string `json:"RequestId"`
	Code, Message string
	NextToken     string
}

// do makes a call, and reads its answer into a T.
func do[T any](ctx context.Context, c *Client, call call) (none T, _ error) {
	a, err := c.send(ctx, call)
	if err != nil {
		return none, err
	}
	return httpx.Decode[T]("eci: "+call.action, a.body)
}

// An answer is one that is known to be ECI's.
type answer struct {
	envelope
	body []byte
}

// send makes a call, and repeats it as the retry policy says. A throttled call is repeated for
// longer, since ECI's quotas are for a minute.
func (c *Client) send(ctx context.Context, call call) (answer, error) {
	policy, began := c.cfg.Retry, time.Now()
	if call.action == actionExec {
		policy.Attempts = 1 // The command must not run twice.
	}
	for {
		a, err := retry.Stream(ctx, policy, func(ctx context.Context) (answer, error) { return c.try(ctx, call) })
		if !retry.Throttled(err) || policy.Attempts == 1 {
			return a, err
		}
		longest := retry.Delays(policy).MaxInterval
		pause := max(longest/2, retry.Details(err).RetryAfter)
		if time.Since(began)+pause > throttledDelays*longest {
			return a, err
		}
		if !retry.Sleep(ctx, pause) {
			return a, podbridge.Errorf(podbridge.ErrTransient, "%w, after: %w", ctx.Err(), err)
		}
	}
}

// eachPage visits the answers to a call, following NextToken. A page may be short or empty
// and still not be the last.
func eachPage[T any](ctx context.Context, c *Client, call call, visit func(T)) error {
	tokens := map[string]bool{}
	for len(tokens) < maxPages {
		a, err := c.send(ctx, call)
		if err != nil {
			return err
		}
		page, err := httpx.Decode[T]("eci: "+call.action, a.body)
		if err != nil {
			return err
		}
		visit(page)
		next := a.NextToken
		if next == "" {
			return nil
		}
		if tokens[next] {
			break
		}
		tokens[next], call.params["NextToken"] = true, next
	}
	return podbridge.Errorf(podbridge.ErrTransient, "eci: %s: the pages do not end", call.action)
}

// try makes a call once, in its turn.
func (c *Client) try(ctx context.Context, call call) (none answer, _ error) {
	if err := c.pacers[call.action].Wait(ctx); err != nil {
		return none, err
	}
	ctx, cancel := context.WithTimeout(ctx, retry.Timeout(c.cfg.Retry))
	defer cancel()
	op := "eci: " + call.action
	creds, err := c.cfg.Credentials(ctx)
	if err != nil {
		return none, httpx.TransportError(op+": credentials", err)
	}
	req, err := c.sign(ctx, call, creds)
	if err != nil {
		return none, podbridge.Errorf(podbridge.ErrInvalid, "%s: %w", op, err)
	}
	if call.changes() {
		if err := backend.CheckLease(ctx); err != nil {
			return none, httpx.TransportError(op, err)
		}
	}
	resp, err := c.http.Do(req) //nolint:bodyclose // httpx closes it.
	if err != nil {
		return none, httpx.TransportError(op, err)
	}
	if resp.StatusCode != http.StatusOK {
		failure := readFailure(op, resp, func(text string) string {
			if call.clean != nil {
				text = call.clean(text)
			}
			return scrub.Text(text, creds.AccessKeySecret, creds.SecurityToken)
		})
		switch {
		case failure.Kind == podbridge.ErrDenied && c.renewed(ctx, creds):
			failure.Kind = podbridge.ErrTransient
		case hasCode(failure, "InvalidParameter.NotFound") && call.namesGroup():
			failure.Kind = podbridge.ErrNotFound
		}
		return none, failure
	}
	body, err := httpx.ReadBody(op, resp)
	if err != nil {
		return none, err
	}
	common, err := httpx.Decode[envelope](op, body)
	if err == nil && (common.RequestID == "" || common.Code != "") {
		err = podbridge.Errorf(podbridge.ErrTransient, "%s: the answer is not one of ECI's", op)
	}
	return answer{common, body}, err
}

// renewed reports whether there are other credentials now than those that were turned down.
func (c *Client) renewed(ctx context.Context, used Credentials) bool {
	now, err := c.cfg.Credentials(ctx)
	return err == nil && now != used
}

// sign has the SDK sign a call, and puts all of it in the body: the SDK's own client
// would put the parameters, the security token and the signature in the URL.
func (c *Client) sign(ctx context.Context, call call, creds Credentials) (*http.Request, error) {
	if creds.AccessKeyID == "" || creds.AccessKeySecret == "" {
		return nil, errors.New("the credentials lack the access key's ID or secret")
	}
	signed := &requests.RpcRequest{}
	signed.InitWithApiInfo("Eci", apiVersion, call.action, "", "")
	for name, value := range call.params {
		signed.QueryParams[name] = value
	}
	keys := credentials.NewStaticSTSCredentialsProvider(creds.AccessKeyID, creds.AccessKeySecret, creds.SecurityToken)
	if err := auth.Sign(signed, nil, c.cfg.Region, keys); err != nil {
		return nil, err
	}
	form := make(url.Values, len(signed.QueryParams))
	for name, value := range signed.QueryParams {
		form.Set(name, value)
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, c.endpoint, strings.NewReader(form.Encode()))
	if err != nil {
		return nil, err
	}
	req.Header.Set("Content-Type", requests.Form)
	req.Header.Set("User-Agent", "podbridge")
	req.Header.Set("X-Acs-Action", call.action)
	req.Header.Set("X-Acs-Version", apiVersion)
	return req, nil
}

// readFailure turns a failing answer into an error. Only ECI's own error object is
// quoted: another body, such as a gateway's, may repeat any part of the request.
func readFailure(op string, resp *http.Response, clean func(string) string) *podbridge.Error {
	var a envelope
	if json.Unmarshal(httpx.ErrorBody(resp), &a) != nil || a.Code == "" {
		failure := httpx.StatusError(op, resp.StatusCode, resp.Header, "")
		failure.Kind = kindOf("", "", resp.StatusCode)
		return failure
	}
	if strings.Contains(a.Code, "Signature") {
		// The message quotes all that was signed.
		a.Message = "ECI did not accept the signature; check the access key's secret."
	}
	cause := &APIError{StatusCode: resp.StatusCode, Code: clean(a.Code), RequestID: clean(a.RequestID)}
	detail := cause.Error()
	if a.Message != "" {
		detail += ": " + clean(a.Message)
	}
	failure := httpx.StatusError(op, resp.StatusCode, resp.Header, detail)
	failure.Kind, failure.Err = kindOf(a.Code, a.Message, resp.StatusCode), cause
	if failure.Kind == podbridge.ErrTransient && throttles(a.Code) {
		failure.Reason = backend.ReasonThrottled
	}
	return failure
}
