// Any option may also go in the query. Beside a body that has them all, that list would push the body out of sight.
function withOptionsInOnePlace(spec) {
  for (const operation of Object.values(spec.paths).flatMap(Object.values)) {
    if (!operation.requestBody) continue;
    operation.parameters = operation.parameters?.filter((parameter) => parameter.in !== "query");
    delete operation.requestBody.content["application/octet-stream"];
  }
  return spec;
}

// Swagger UI would carry a form's fields over into the JSON body, in place of its example.
const forgetBodyOfOtherType = () => ({
  statePlugins: {
    oas3: {
      wrapActions: {
        setRequestContentType: (original, system) => (change) => {
          const previous = system.oas3Selectors.requestContentType(...change.pathMethod);
          if (previous && previous !== change.value) {
            system.oas3Actions.setRequestBodyValue({ value: undefined, pathMethod: change.pathMethod });
          }
          return original(change);
        },
      },
    },
  },
});

fetch("openapi.json")
  .then((reply) => reply.json())
  .then((spec) =>
    SwaggerUIBundle({
      spec: withOptionsInOnePlace(spec),
      dom_id: "#reference",
      plugins: [forgetBodyOfOtherType],
      deepLinking: true,
      tryItOutEnabled: true,
      validatorUrl: null, // or Swagger UI would send the schema's address to a public validator
    }),
  );
