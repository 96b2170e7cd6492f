// Any option may also go in the query. Beside a body that has them all, that list would push the body out of sight.
function withOptionsInOnePlace(spec) {
  for (const operation of Object.values(spec.paths).flatMap(Object.values)) {
    if (!operation.requestBody) continue;
    operation.parameters = operation.parameters?.filter((parameter) => parameter.in !== "query");
    delete operation.requestBody.content["application/octet-stream"];
  }
  return spec;
}

fetch("openapi.json")
  .then((reply) => reply.json())
  .then((spec) =>
    SwaggerUIBundle({
      spec: withOptionsInOnePlace(spec),
      dom_id: "#reference",
      deepLinking: true,
      tryItOutEnabled: true,
      validatorUrl: null, // or Swagger UI would send the schema's address to a public validator
    }),
  );
