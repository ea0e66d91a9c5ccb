export const SCHEMES = ["http", "https"] as const;
export type Scheme = (typeof SCHEMES)[number];
export type PerScheme = Readonly<Record<Scheme, number>>;

export const USUAL_PORTS: PerScheme = { http: 80, https: 443 };
/** Where pods' connections to the usual ports are sent, so that those stay free for host-network pods. */
export const PORTS_FOR_PODS: PerScheme = { http: 10_080, https: 10_443 };

export interface RouterSettings {
  readonly appsDomain: string;
  /** Where clients outside the cluster reach the router. */
  readonly address: string;
  readonly ports: PerScheme;
  /** The nodes of a local cluster all accept from one pair of sockets, which were opened for them. */
  readonly shared?: {
    readonly descriptors: PerScheme;
    /** Says at once, and after each change, whether this node should take connections. */
    followDuty(listener: (isOnDuty: boolean) => void): void;
  };
}

/** The way by which a connection came. */
export interface Door {
  readonly scheme: Scheme;
  /** Where the same client would find HTTPS. */
  readonly httpsPort: number;
}
