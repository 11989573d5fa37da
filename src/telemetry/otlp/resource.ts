import { hostname } from 'node:os';
import { resources } from '@opentelemetry/sdk-node';
import { INSTANCE_ID } from '../../core/instance.ts';

/** Who is sending. OTEL_SERVICE_NAME and OTEL_RESOURCE_ATTRIBUTES override our own values. */
export function otlpResource(): resources.Resource {
  const own = { 'service.name': 'tailspan', 'service.instance.id': INSTANCE_ID, 'host.name': hostname() };
  // The default detectors would export our command line, and with it any key in the upstream's URL.
  const fromEnvironment = resources.detectResources({ detectors: [resources.envDetector] });
  return resources.defaultResource().merge(resources.resourceFromAttributes(own)).merge(fromEnvironment);
}
