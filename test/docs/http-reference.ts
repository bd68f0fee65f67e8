import { openApiDocument } from '../../server/openapi.js';

/** A schema on one line, much as TypeScript would write it. */
function shapeOf({ $ref, anyOf, type, items, properties, required = [] }) {
  if ($ref) return $ref.split('/').at(-1);
  if (anyOf) return anyOf.map(shapeOf).join(' or ');
  if (items) return `${shapeOf(items)}[]`;
  const fields = Object.entries(properties ?? {}).map(([name, field]) => {
    const inner = field.$ref || field.items || field.properties ? `: ${shapeOf(field)}` : '';
    return `${name}${required.includes(name) ? '' : '?'}${inner}`;
  });
  return fields.length > 0 ? `{ ${fields.join(', ')} }` : type;
}

function bodyOf(message) {
  const json = message?.content['application/json'];
  return json ? `\`${shapeOf(json.schema)}\`` : message && "The file's bytes, with its type as `Content-Type`";
}

function routeOf(
  path,
  [method, { summary, description = 'Anyone, with no token.', parameters = [], requestBody, responses }],
) {
  const named = (place) => parameters.flatMap((each) => (each.in === place ? `\`${each.name}\`` : [])).join(', ');
  const parts = {
    For: description,
    Query: named('query'),
    Header: named('header'),
    Body: bodyOf(requestBody),
    Answer: bodyOf(responses[200]),
  };
  return [
    `### \`${method.toUpperCase()} ${path}\``,
    `${summary}.`,
    Object.entries(parts)
      .flatMap(([label, text]) => (text ? `- ${label}: ${text}` : []))
      .join('\n'),
  ];
}

/** Every route and named shape of the OpenAPI document. */
export async function httpReference() {
  const { paths, components } = openApiDocument();
  return [
    ...Object.entries(paths).flatMap(([path, methods]) =>
      Object.entries(methods).flatMap((each) => routeOf(path, each)),
    ),
    '### Shapes',
    Object.entries(components.schemas)
      .map(([name, schema]) => `- **${name}**: \`${shapeOf(schema)}\``)
      .join('\n'),
  ].join('\n\n');
}
