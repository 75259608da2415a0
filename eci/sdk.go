package eci

import sdk "github.com/aliyun/alibaba-cloud-sdk-go/services/eci"

// SDK returns a copy of the request in the SDK's type, secret values included. That type
// lacks half of the API: [Request.OmittedBySDK] says what is left out, and [Request.Spec]
// has it all.
//
// The copy is for reading. Don't hand it to the SDK's client, which would garble its
// probes, drop its empty strings and put its secrets in a URL.
func (r *Request) SDK() *sdk.CreateContainerGroupRequest {
	typed := sdk.CreateCreateContainerGroupRequest()
	unflatten(typed, r.Params())
	return typed
}

// OmittedBySDK returns the sorted names of the parameters that [Request.SDK] leaves out.
func (r *Request) OmittedBySDK() []string {
	return unflatten(&sdk.CreateContainerGroupRequest{}, r.Params())
}
