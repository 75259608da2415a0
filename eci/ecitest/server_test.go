package ecitest_test

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/aliyun/alibaba-cloud-sdk-go/sdk/auth"
	"github.com/aliyun/alibaba-cloud-sdk-go/sdk/auth/credentials"
	"github.com/aliyun/alibaba-cloud-sdk-go/sdk/requests"
	sdk "github.com/aliyun/alibaba-cloud-sdk-go/services/eci"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podbridge/podbridge/eci/ecitest"
)

type form = map[string]string

// reply is read with the SDK's types, which holds the answers to its names.
type reply struct {
	Code, Message, Content, NextToken string
	ContainerGroupID                  string `json:"ContainerGroupId"`
	ContainerGroups                   []sdk.DescribeContainerGroupsContainerGroup0
	Data                              []struct{ Name string }
}

func sign(t *testing.T, r requests.AcsRequest, secret string) {
	t.Helper()
	require.NoError(t, auth.Sign(r, nil, ecitest.Region, credentials.NewStaticAKCredentialsProvider(ecitest.AccessKeyID, secret)))
}

func send(t *testing.T, s *ecitest.Server, r requests.AcsRequest) reply {
	t.Helper()
	req := httptest.NewRequest(http.MethodPost, r.BuildQueries(), r.GetBodyReader())
	req.Header.Set("Content-Type", requests.Form)
	w := httptest.NewRecorder()
	s.ServeHTTP(w, req)
	var out reply
	require.NoError(t, json.Unmarshal(w.Body.Bytes(), &out))
	require.Equal(t, out.Code == "", w.Code == http.StatusOK)
	return out
}

func request(action string, params form) *requests.RpcRequest {
	r := &requests.RpcRequest{}
	r.InitWithApiInfo("Eci", "2018-08-08", action, "", "")
	r.FormParams = params
	return r
}

func call(t *testing.T, s *ecitest.Server, action string, params form) reply {
	t.Helper()
	r := request(action, params)
	sign(t, r, ecitest.AccessKeySecret)
	return send(t, s, r)
}

func create(t *testing.T, s *ecitest.Server, extra form) reply {
	t.Helper()
	params := form{"ContainerGroupName": "web", "Container.1.Name": "app", "Container.1.Image": "busybox"}
	maps.Copy(params, extra)
	return call(t, s, "CreateContainerGroup", params)
}

func describe(t *testing.T, s *ecitest.Server) []sdk.DescribeContainerGroupsContainerGroup0 {
	t.Helper()
	return call(t, s, "DescribeContainerGroups", nil).ContainerGroups
}

func TestSignatures(t *testing.T) {
	s := ecitest.New(ecitest.Options{})
	assert.Empty(t, create(t, s, form{"Container.1.Arg.1": "a b+c*~%é&=\n", "Container.1.Arg.2": ""}).Code)

	r := request("DescribeContainerGroups", form{"ContainerGroupName": "quoted"})
	sign(t, r, "wrong")
	got := send(t, s, r)
	assert.Equal(t, "SignatureDoesNotMatch", got.Code)
	assert.Contains(t, got.Message, r.GetStringToSign())

	sign(t, r, ecitest.AccessKeySecret)
	assert.Empty(t, send(t, s, r).Code)
	assert.Equal(t, "SignatureNonceUsed", send(t, s, r).Code)

	s.RequireSecurityToken("fresh")
	assert.Equal(t, "InvalidSecurityToken.Expired", call(t, s, "DescribeContainerGroups", nil).Code)
	assert.Empty(t, call(t, s, "DescribeContainerGroups", form{"SecurityToken": "fresh"}).Code)
}

func TestRefusesWhatTheSDKsTypedRequestSends(t *testing.T) {
	r := sdk.CreateCreateContainerGroupRequest()
	r.ContainerGroupName = "web"
	r.Container = &[]sdk.CreateContainerGroupContainer{{Name: "app", Image: "busybox"}}
	require.NoError(t, requests.InitParams(r))
	sign(t, r, ecitest.AccessKeySecret)
	assert.Equal(t, "The parameter Container.1.LivenessProbe.Exec.Command is not known.", send(t, ecitest.New(ecitest.Options{}), r).Message)
}

func TestRefusesBadCreates(t *testing.T) {
	const file = "Volume.1.ConfigFileVolume.ConfigFileToPath.1."
	for want, params := range map[string]form{
		"DefaultModel is not known":               {"Volume.1.ConfigFileVolume.DefaultModel": "420"},
		"InitContainer.1.Tty is not known":        {"InitContainer.1.Tty": "true"},
		"Container.N.Name is not known":           {"Container.N.Name": "x"},
		"Container.1.Arg.2 is missing":            {"Container.1.Arg.1": "a", "Container.1.Arg.3": "c"},
		"Container.1.Arg.102 may have 101":        {"Container.1.Arg.102": "a"},
		"ContainerGroupName is not valid":         {"ContainerGroupName": "a.b"},
		"Volume.21.Name may have 20":              {"Volume.21.Name": "v"},
		"Medium is not valid":                     {"Volume.1.EmptyDirVolume.Medium": "memory"},
		"SizeLimit is not valid":                  {"Volume.1.EmptyDirVolume.SizeLimit": "2"},
		"HostPathVolume.Type is not valid":        {"Volume.1.HostPathVolume.Type": "Socket"},
		"EphemeralStorage is not valid":           {"EphemeralStorage": "5001"},
		"DnsPolicy is not valid":                  {"DnsPolicy": "ClusterFirst"},
		"Tag.1.Value is not valid":                {"Tag.1.Key": "k", "Tag.1.Value": strings.Repeat("x", 129)},
		"Tag.2.Key is used twice":                 {"Tag.1.Key": "k", "Tag.2.Key": "k"},
		"Container.2.Image is required":           {"Container.2.Name": "b"},
		"Container.1.Name is used twice":          {"InitContainer.1.Name": "app", "InitContainer.1.Image": "x"},
		"InstanceType is required":                {"Container.1.Gpu": "1"},
		"SpotPriceLimit is required":              {"SpotStrategy": "SpotWithPriceLimit"},
		"Container.1.VolumeMount.1.Name names no": {"Container.1.VolumeMount.1.Name": "v", "Container.1.VolumeMount.1.MountPath": "/v"},
		"Content is not valid":                    {file + "Content": "YWJjZA"},
		"Content is too long": {
			"Volume.1.Name": "v", "Volume.1.Type": "ConfigFileVolume", file + "Path": "f",
			file + "Content": base64.StdEncoding.EncodeToString(make([]byte, 32<<10+1)),
		},
	} {
		s := ecitest.New(ecitest.Options{})
		assert.Contains(t, create(t, s, params).Message, want)
		assert.Zero(t, s.Created())
	}
}

func TestClientToken(t *testing.T) {
	s := ecitest.New(ecitest.Options{})
	first := create(t, s, form{"ClientToken": "t"}).ContainerGroupID
	assert.Equal(t, first, create(t, s, form{"ClientToken": "t"}).ContainerGroupID)
	assert.Equal(t, "IdempotentParameterMismatch", create(t, s, form{"ClientToken": "t", "Cpu": "1"}).Code)
	s.ForgetClientTokens()
	assert.NotEqual(t, first, create(t, s, form{"ClientToken": "t"}).ContainerGroupID)
	assert.Len(t, s.IDs("web"), 2)
	assert.ErrorContains(t, s.Run("web"), "2 container groups match")
}

func TestPagesSurviveDeletes(t *testing.T) {
	s := ecitest.New(ecitest.Options{})
	for i := range 90 {
		create(t, s, form{"Tag.1.Key": "owner", "Tag.1.Value": fmt.Sprint(i % 2)})
	}
	var sizes []int
	for filter := (form{"Tag.1.Key": "owner", "Tag.1.Value": "1"}); ; {
		page := call(t, s, "DescribeContainerGroups", filter)
		sizes = append(sizes, len(page.ContainerGroups))
		for _, g := range page.ContainerGroups {
			assert.Empty(t, call(t, s, "DeleteContainerGroup", form{"ContainerGroupId": g.ContainerGroupId}).Code)
		}
		filter["NextToken"] = page.NextToken
		if page.NextToken == "" {
			break
		}
	}
	assert.Equal(t, []int{20, 20, 5}, sizes)
	assert.Equal(t, s.IDs("0"), s.IDs(""))
	assert.Equal(t, 3, s.Calls("DescribeContainerGroups"))
	assert.Equal(t, "InvalidParameter", call(t, s, "DescribeContainerGroups", form{"Limit": "21"}).Code)

	ids := s.IDs("")
	byID := call(t, s, "DescribeContainerGroups", form{"ContainerGroupIds": fmt.Sprintf(`[%q,%q,"eci-none"]`, ids[7], ids[3])})
	require.Len(t, byID.ContainerGroups, 2)
	assert.Equal(t, ids[3], byID.ContainerGroups[0].ContainerGroupId)
}

func TestLag(t *testing.T) {
	s := ecitest.New(ecitest.Options{CreateLag: 1, DeleteLag: 1})
	id := form{"ContainerGroupId": create(t, s, nil).ContainerGroupID}
	assert.Empty(t, describe(t, s))
	assert.Len(t, describe(t, s), 1)
	assert.Empty(t, call(t, s, "DeleteContainerGroup", id).Code)
	assert.Equal(t, "IncorrectStatus", call(t, s, "DeleteContainerGroup", id).Code)
	assert.Equal(t, "Terminating", describe(t, s)[0].Status)
	assert.Empty(t, describe(t, s))
	assert.Equal(t, "InvalidParameter.NotFound", call(t, s, "DeleteContainerGroup", id).Code)
}

func TestRestartPolicies(t *testing.T) {
	for _, tc := range []struct {
		policy, container string
		code              int
		status, state     string
	}{
		{"Never", "app", 0, "Succeeded", "Terminated"},
		{"Never", "app", 3, "Failed", "Terminated"},
		{"OnFailure", "app", 0, "Succeeded", "Terminated"},
		{"OnFailure", "app", 3, "Running", "Waiting"},
		{"Always", "app", 0, "Running", "Waiting"},
		{"Always", "init", 0, "Running", "Terminated"},
		{"Always", "init", 1, "Pending", "Waiting"},
		{"Never", "init", 1, "Failed", "Terminated"},
	} {
		s := ecitest.New(ecitest.Options{AutoRun: tc.container == "app"})
		create(t, s, form{"RestartPolicy": tc.policy, "InitContainer.1.Name": "init", "InitContainer.1.Image": "busybox"})
		require.NoError(t, s.Start("web"))
		require.NoError(t, s.Exit("web", tc.container, tc.code))
		g, err := s.Group("web")
		require.NoError(t, err)
		assert.Equal(t, tc.status+" "+tc.state, g.Status+" "+g.Containers[tc.container].State, "%+v", tc)
		assert.Error(t, s.Exit("web", tc.container, 0), "it no longer runs")
	}
}

func TestLogs(t *testing.T) {
	now := time.Date(2030, 1, 2, 3, 4, 5, 0, time.UTC)
	s := ecitest.New(ecitest.Options{AutoRun: true, Now: func() time.Time { return now }})
	id := create(t, s, nil).ContainerGroupID
	require.NoError(t, s.WriteLog(id, "app", "old\n"))
	require.NoError(t, s.Exit(id, "app", 1))
	require.NoError(t, s.Start(id))
	require.NoError(t, s.WriteLog(id, "app", "a\n"))
	now = now.Add(time.Minute)
	require.NoError(t, s.WriteLog(id, "app", "b\nc\n"))
	for want, params := range map[string]form{
		"a\nb\nc\n":                {},
		"old\n":                    {"LastTime": "true"},
		"b\nc\n":                   {"SinceSeconds": "30"},
		"b":                        {"StartTime": "2030-01-02T03:05:00Z", "LimitBytes": "1"},
		"2030-01-02T03:05:05Z c\n": {"Tail": "1", "Timestamps": "true"},
	} {
		params["ContainerGroupId"], params["ContainerName"] = id, "app"
		assert.Equal(t, want, call(t, s, "DescribeContainerLog", params).Content)
	}
	assert.Equal(t, 1, describe(t, s)[0].Containers[0].RestartCount)
}

func TestQuotasCountEachActionOverAMinute(t *testing.T) {
	now := time.Now()
	s := ecitest.New(ecitest.Options{Quotas: true, Now: func() time.Time { return now }})
	for range 500 {
		require.Equal(t, "MissingParameter", call(t, s, "DescribeContainerLog", nil).Code)
	}
	now = now.Add(59 * time.Second)
	assert.Equal(t, "Throttling", call(t, s, "DescribeContainerLog", nil).Code)
	assert.Empty(t, create(t, s, nil).Code)
	now = now.Add(time.Second)
	assert.Equal(t, "MissingParameter", call(t, s, "DescribeContainerLog", nil).Code)
	assert.Equal(t, 1, s.Throttled())
}

func TestOnlyRecentChangesShow(t *testing.T) {
	now := time.Now()
	s := ecitest.New(ecitest.Options{AutoRun: true, Now: func() time.Time { return now }})
	for _, name := range []string{"quiet", "exits", "warned"} {
		create(t, s, form{"ContainerGroupName": name})
	}
	now = now.Add(2 * time.Minute)
	require.NoError(t, s.Exit("exits", "app", 1))
	require.NoError(t, s.Warn("warned", "SpotToBeReleased", ""))
	assert.Equal(t, "[{exits}]", fmt.Sprint(call(t, s, "DescribeContainerGroupStatus", form{"SinceSecond": "60"}).Data))
	assert.Equal(t, "[{warned}]", fmt.Sprint(call(t, s, "DescribeContainerGroupEvents", form{"SinceSecond": "60"}).Data))
	assert.Len(t, call(t, s, "DescribeContainerGroupStatus", form{"SinceSecond": "180"}).Data, 3)
	assert.Equal(t, "InvalidParameter", call(t, s, "DescribeContainerGroupStatus", form{"SinceSecond": "59"}).Code)
}

func TestUpdateLosesWhatItHasNoParameterFor(t *testing.T) {
	s := ecitest.New(ecitest.Options{})
	id := create(t, s, form{"Container.1.SecurityContextRunAsGroup": "5"}).ContainerGroupID
	update := func(image string, extra form) string {
		params := form{"ContainerGroupId": id, "UpdateType": "IncrementalUpdate", "Container.1.Name": "app", "Container.1.Image": image}
		maps.Copy(params, extra)
		return call(t, s, "UpdateContainerGroup", params).Code
	}
	assert.Equal(t, "InvalidParameter", update("new", form{"Container.1.SecurityContextRunAsGroup": "5"}))
	assert.Equal(t, "NoNeedUpdate", update("busybox", nil))
	assert.Empty(t, update("new", nil))
	assert.Equal(t, "IncorrectStatus", update("newer", nil))
	g, err := s.Group(id)
	require.NoError(t, err)
	assert.Equal(t, "Updating new", g.Status+" "+g.Containers["app"].Image)
	assert.NotContains(t, g.Params, "Container.1.SecurityContextRunAsGroup")
}
