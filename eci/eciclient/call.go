package eciclient

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"strings"

	"github.com/aliyun/alibaba-cloud-sdk-go/sdk/auth"
	"github.com/aliyun/alibaba-cloud-sdk-go/sdk/auth/credentials"
	"github.com/aliyun/alibaba-cloud-sdk-go/sdk/requests"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/eci"
	"github.com/podbridge/podbridge/internal/httpx"
	"github.com/podbridge/podbridge/internal/retry"
	"github.com/podbridge/podbridge/internal/scrub"
)

const apiVersion = "2018-08-08"

// A call is one action of the API with its parameters.
type call struct {
	action string
	params map[string]string
	// clean, if set, takes the secrets among params out of ECI's messages.
	clean func(string) string
}

// namesGroup reports whether the call is about one group that should exist. For another,
// "not found" is about something else, such as a vSwitch.
func (c call) namesGroup() bool {
	if c.action == "DescribeContainerGroups" {
		return c.params["ContainerGroupName"] != "" && c.params["NextToken"] == ""
	}
	return c.params["ContainerGroupId"] != ""
}

// answer has the fields of all the answers that the client reads.
type answer struct {
	RequestID     string `json:"RequestId"`
	Code, Message string

	Groups    []eci.State `json:"ContainerGroups"`
	NextToken string
	Content   string
}

// do makes a call, and repeats it as the retry policy says.
func (c *Client) do(ctx context.Context, call call) (answer, error) {
	return retry.Do(ctx, c.cfg.Retry, func(ctx context.Context) (answer, error) { return c.try(ctx, call) })
}

func (c *Client) try(ctx context.Context, call call) (answer, error) {
	op := "eci: " + call.action
	creds, err := c.cfg.Credentials(ctx)
	if err != nil {
		return answer{}, httpx.TransportError(op+": credentials", err)
	}
	req, err := c.sign(ctx, call, creds)
	if err != nil {
		return answer{}, podbridge.Errorf(podbridge.ErrInvalid, "%s: %w", op, err)
	}
	resp, err := c.http.Do(req) //nolint:bodyclose // httpx closes it.
	if err != nil {
		return answer{}, httpx.TransportError(op, err)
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
		return answer{}, failure
	}
	body, err := httpx.ReadBody(op, resp)
	if err != nil {
		return answer{}, err
	}
	a, err := httpx.Decode[answer](op, body)
	if err == nil && (a.RequestID == "" || a.Code != "") {
		return answer{}, podbridge.Errorf(podbridge.ErrTransient, "%s: the answer is not one of ECI's", op)
	}
	return a, err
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
	var a answer
	if json.Unmarshal(httpx.ErrorBody(resp), &a) != nil || a.Code == "" {
		failure := httpx.StatusError(op, resp.StatusCode, resp.Header, "")
		failure.Kind = kindOf("", resp.StatusCode)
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
	failure.Kind, failure.Err = kindOf(a.Code, resp.StatusCode), cause
	return failure
}
