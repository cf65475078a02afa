# The phrases of the generated `topics` corpus. Editing this file changes the id of every result on it.
places: [Tokyo, Madrid, Chicago, Sydney, Nairobi]
days: [Monday, Tuesday, Wednesday, Thursday, Friday]
links: [as attention turned to, amid talk of, after questions about, following reports on]
function_words: [a, an, the, of, in, into, its, at, for, "on", "off", up, with, against]
neutral:
  actor: [a spokesperson, the organisation, a familiar name, the newcomers, a local group, those involved]
  action:
    [drew a large crowd, made an announcement, surprised observers, issued a statement, made headlines, changed course]
  theme: [recent events, the week ahead, future plans, the latest news, earlier rumours, the wider picture]
classes:
  World:
    election:
      actor: [the opposition candidate, the ruling party, the electoral commission,
        the prime minister, a coalition of voters]
      action: [demanded a recount of the ballots, called a snap election, launched a referendum campaign,
        disputed the opinion polls, debated the voting rules]
      theme: [voter turnout, the presidential runoff, seats in parliament, polling stations]
    conflict:
      actor: [the rebel army, a militia commander, the defence ministry, government troops, the peacekeeping force]
      action: [declared a ceasefire, shelled the front line, withdrew its soldiers,
        launched a military offensive, exchanged prisoners of war]
      theme: [the civil war, air strikes, the armed insurgency, artillery fire]
    disaster:
      actor: [rescue workers, the relief agency, emergency crews, earthquake survivors, the fire brigade]
      action: [searched the rubble, evacuated flooded villages, set up emergency shelters,
        counted the storm casualties, fled the landslide]
      theme: [the floods, the hurricane, deadly aftershocks, the tsunami warning]
    justice:
      actor: [the supreme court, a state prosecutor, the defence lawyer, a senior judge, the jury]
      action: [reviewed the guilty verdict, questioned a key witness, weighed the prison sentence,
        examined the criminal charges, considered a legal appeal]
      theme: [the murder trial, an arrest warrant, the bail hearing, the indictment]
    migration:
      actor: [the border agency, asylum seekers, the refugee council, immigration officers, a group of migrants]
      action: [protested against the deportations, waited at the border crossing, queried the visa rules,
        reached the refugee camp, discussed residence permits]
      theme: [asylum claims, migrant boats, refugee quotas, illegal immigration]
  Sports:
    football:
      actor: [the goalkeeper, the star striker, the football club, a young midfielder, the soccer team]
      action: [scored a late goal, won the penalty shootout, protested a red card,
        missed a free kick, disputed an offside call]
      theme: [the cup final, the transfer window, the relegation battle, the soccer league]
    tennis:
      actor: [the top seed, the tennis champion, a doubles pair, the Wimbledon finalist, an unseeded qualifier]
      action: [won in straight sets, saved three match points, served twenty aces,
        lost the tiebreak, hit a backhand winner]
      theme: [the grand slam, the clay season, the tennis rankings, the singles draw]
    basketball:
      actor: [the point guard, the basketball team, a rookie forward, the NBA champions, the towering center]
      action: [grabbed fifteen rebounds, sank a three-pointer, missed two free throws,
        finished with a slam dunk, hit a buzzer beater]
      theme: [the NBA playoffs, the basketball draft, the shot clock, the conference finals]
    racing:
      actor: [the racing driver, the pit crew, the Formula One team, a rally champion, the motorcycle racer]
      action: [took pole position, set the fastest lap, spun off the circuit,
        botched a pit stop, chased the chequered flag]
      theme: [the grand prix, tyre strategy, the starting grid, the motor racing season]
    athletics:
      actor: [the sprinter, a marathon runner, the relay squad, the Olympic hurdler, a pole vaulter]
      action: [broke the track record, won a gold medal, ran a personal best,
        made a false start, trained for the decathlon]
      theme: [the 100 metres, the long jump, the athletics championships, the javelin final]
  Business:
    markets:
      actor: [stock traders, a hedge fund, the stock exchange, nervous investors, an equity analyst]
      action: [sold blue-chip shares, tracked the market rally, cut the dividend forecast,
        bet on index futures, priced a share offering]
      theme: [share prices, the Dow Jones index, market volatility, quarterly earnings]
    energy:
      actor: [the oil producer, the OPEC cartel, a gas supplier, the refinery owner, the drilling company]
      action: [cut crude output, opened a new pipeline, raised petrol prices,
        bought an offshore oilfield, shipped a million barrels]
      theme: [oil prices, natural gas reserves, fuel supplies, crude exports]
    banking:
      actor: [the central bank, a mortgage lender, the savings bank, the banking regulator, a credit union]
      action: [raised interest rates, wrote off bad loans, tightened lending rules,
        guaranteed customer deposits, cut overdraft fees]
      theme: [mortgage defaults, the credit squeeze, borrowing costs, the bank bailout]
    retail:
      actor: [the supermarket chain, a fashion retailer, the department store, a discount grocer, the shopping mall]
      action: [slashed shelf prices, opened twenty new shops, reported strong holiday sales,
        launched a loyalty card, lured bargain hunters]
      theme: [consumer spending, Christmas shopping, store closures, retail sales]
    labour:
      actor: [the trade union, factory workers, the employers' federation, striking dockers, a shop steward]
      action: [rejected the pay offer, threatened a strike, negotiated higher wages,
        opposed the job cuts, demanded overtime pay]
      theme: [the minimum wage, mass layoffs, collective bargaining, unemployment figures]
  SciTech:
    space:
      actor: [the space agency, a team of astronomers, the shuttle crew, NASA engineers, a veteran astronaut]
      action: [launched a rocket, spotted a distant galaxy, put a satellite into orbit,
        prepared a spacewalk, tested a lunar lander]
      theme: [the Mars rover, the orbiting telescope, a passing comet, the moon mission]
    security:
      actor: [a group of hackers, the antivirus vendor, a cybersecurity researcher,
        network administrators, the firewall maker]
      action: [found a software vulnerability, traced a computer virus, cracked encrypted passwords,
        analysed the malware, exposed a phishing scam]
      theme: [the data breach, ransomware attacks, spyware, a security patch]
    gadgets:
      actor: [the phone maker, a laptop designer, the electronics giant, the tablet manufacturer, a gadget startup]
      action: [unveiled a foldable handset, showed a new smartwatch, upgraded its touchscreen,
        demonstrated wireless headphones, doubled the battery life]
      theme: [memory chips, digital cameras, game consoles, the latest smartphone]
    medicine:
      actor: [cancer researchers, the vaccine laboratory, a team of surgeons, hospital doctors, a leading geneticist]
      action: [began a clinical study, tested a new antibiotic, treated the first patients,
        identified a faulty gene, developed a blood test]
      theme: [stem cells, heart disease, gene therapy, the flu vaccine]
    climate:
      actor: [climate scientists, a polar research station, a team of oceanographers, the climate panel, a glaciologist]
      action: [measured the melting ice, modelled rising temperatures, tracked carbon emissions,
        studied shrinking glaciers, recorded warmer oceans]
      theme: [global warming, greenhouse gases, sea levels, the ozone layer]
