/** The same response, with a body that fails once it has passed `maxBytes`. Client libraries read a body whole. */
export function bounded(response: Response, maxBytes: number): Response {
  if (!response.body) return response;
  let bytes = 0;
  const counter = new TransformStream<Uint8Array, Uint8Array>({
    transform(chunk, controller): void {
      bytes += chunk.length;
      if (bytes > maxBytes) throw new Error(`its answer is over the limit of ${maxBytes} bytes`);
      controller.enqueue(chunk);
    },
  });
  return new Response(response.body.pipeThrough(counter), response);
}
